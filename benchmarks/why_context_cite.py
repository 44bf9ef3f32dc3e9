"""The context-cite package's scores for the cases of `why_cases.py`, a line for each.

    pip install context-cite==0.0.4 "transformers>=4.56,<5" "datasets>=3"    # in its own environment
    python benchmarks/why_context_cite.py < cases.jsonl > scores.jsonl

It gets the prompt that the model had and the answer that it gave, and is asked about the wrong
words alone. Its sources are the case's sentences. It makes 32 passes, and has its other defaults.
"""

import json
import re
import sys
from unittest.mock import patch

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

# On import it downloads a sentence splitter, which is not needed here.
with patch("nltk.download"):
    from context_cite import ContextCiter
    from context_cite.context_partitioner import BaseContextPartitioner

MODEL, PASSES = "HuggingFaceTB/SmolLM2-360M-Instruct", 32
TEMPLATE = (
    "<|im_start|>system\n{context}<|im_end|>\n"
    "<|im_start|>user\n{query}<|im_end|>\n<|im_start|>assistant\n"
)


class Sentences(BaseContextPartitioner):
    def __init__(self, sentences):
        self.sentences = sentences
        super().__init__(self.get_context())

    @property
    def num_sources(self):
        return len(self.sentences)

    def split_context(self):
        pass

    def get_source(self, index):
        return self.sentences[index]

    def get_context(self, mask=None):
        return "\n\n".join(s for n, s in enumerate(self.sentences) if mask is None or mask[n])


def scores(model, tokenizer, case):
    sources = Sentences(case["sentences"])
    options = {"num_ablations": PASSES, "prompt_template": TEMPLATE, "partitioner": sources}
    citer = ContextCiter(model, tokenizer, sources.context, case["question"], **options)
    # It has no public way to be given an answer that was made earlier.
    prompt = TEMPLATE.format(context=sources.context, query=case["question"])
    citer._cache["output"] = prompt + case["answer"]
    span = re.search(re.escape(case["wrong"]), citer.response, re.IGNORECASE).span()
    return citer.get_attributions(*span, verbose=False).tolist()


def main():
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)
    # The weights are in 16 bits, as published. Its sums over the vocabulary need 32.
    model.lm_head.register_forward_hook(lambda _module, _inputs, logits: logits.float())
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.chat_template = "{{ messages[0].content }}"
    for line in sys.stdin:
        print(json.dumps(scores(model, tokenizer, json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
