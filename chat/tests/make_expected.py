"""Prints expected.json: what `transformers`, computing in f32, makes of three prompts.

Usage: python make_expected.py PREFIX > expected.json, where PREFIX is as for `chat --model` and
PREFIXtokenizer_config.json is there too. It needs torch and transformers, which the tests do not.
"""

import json
import sys
import tempfile
from pathlib import Path

import torch
import transformers

PROMPTS = [
    "What is the capital of France, and what is it known for?",
    "Write a Python function that reverses a string.",
    # Longer than one batch of the prefill, and with characters that take several tokens.
    "Summarise this in three sentences: "
    + "The café on the harbour opens at 7:30, when the ferries come in — 渡し船 ⛴ — and closes at dusk. " * 3,
]
REPLY_LEN = 32
LOGIT_STEP = 193


def case(model, tokenizer, prompt):
    chat = [{"role": "user", "content": prompt}]
    text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    ids = tokenizer(text, add_special_tokens=False)["input_ids"]
    reply, first_logits = [], None
    for _ in range(REPLY_LEN):
        logits = model(torch.tensor([ids + reply]), logits_to_keep=1).logits[0, -1]
        first_logits = logits if first_logits is None else first_logits
        reply.append(int(logits.argmax()))
    shown = reply[: reply.index(tokenizer.eos_token_id)] if tokenizer.eos_token_id in reply else reply
    return {
        "prompt": prompt,
        "prompt_tokens": ids,
        "reply": tokenizer.decode(shown),
        "reply_tokens": reply,
        "logit_step": LOGIT_STEP,
        "logits": [round(value, 5) for value in first_logits[::LOGIT_STEP].tolist()],
    }


def main():
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        for name in ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]:
            Path(folder, name).symlink_to(Path(sys.argv[1] + name).resolve())
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        cases = ",\n".join(json.dumps(case(model, tokenizer, prompt)) for prompt in PROMPTS)
    made_by = f"transformers {transformers.__version__}, torch {torch.__version__}"
    print(f'{{"made_by": "{made_by}", "cases": [\n{cases}\n]}}')


main()
