"""An agent folder on disk, as functions, workflows and agents."""

from typing import TYPE_CHECKING

from clerkwork._exports import lazy

_EXPORTS = {
    "channels": ["load_channels"],
    "loading": ["Folder", "load_recipe", "open_folder"],
}

if TYPE_CHECKING:
    from clerkwork.folder.channels import load_channels as load_channels
    from clerkwork.folder.loading import Folder as Folder
    from clerkwork.folder.loading import load_recipe as load_recipe
    from clerkwork.folder.loading import open_folder as open_folder
else:
    lazy(__name__, _EXPORTS)
