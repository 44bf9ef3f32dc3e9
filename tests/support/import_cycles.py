"""An import-linter contract that forbids cycles between modules.

The built-in `acyclic_siblings` treats each sub-package as one module, so it also refuses folders
that use each other without any cycle of modules.
"""

from graphlib import CycleError, TopologicalSorter

import grimp
from importlinter import Contract, ContractCheck, output


class NoCycles(Contract):
    def check(self, graph, verbose, **_):
        # The graph that is given has the imports for type checking, which the layers must obey too.
        roots = self.session_options["root_packages"]
        graph = grimp.build_graph(*roots, exclude_type_checking_imports=True, cache_dir=None)
        importers = {name: graph.find_modules_that_directly_import(name) for name in graph.modules}
        try:
            TopologicalSorter(importers).prepare()
        except CycleError as error:
            return ContractCheck(kept=False, metadata={"cycle": error.args[1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check):
        output.print_error(" -> ".join(check.metadata["cycle"]))
