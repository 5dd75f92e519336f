"""Chats with a language model: it answers each line that you type."""

import argparse
import sys
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer

import qopt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--recipe", default="int8-dynamic")
    parser.add_argument("--max-new-tokens", type=int, default=256, help="of one answer")
    arguments = parser.parse_args()

    tokenizer: Any = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    generator = qopt.compile_generator(model, arguments.recipe)
    printer = TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
    print("Ready.", file=sys.stderr)

    chat: list[dict[str, str]] = []
    for line in filter(None, map(str.strip, sys.stdin)):
        chat.append({"role": "user", "content": line})
        prompt = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
        tokens = generator.generate(prompt, printer, max_new_tokens=arguments.max_new_tokens)
        answer = tokenizer.decode(tokens[0, prompt.input_ids.shape[1] :], skip_special_tokens=True)
        chat.append({"role": "assistant", "content": answer})


if __name__ == "__main__":
    try:
        main()
    except (qopt.Error, OSError) as error:
        sys.exit(f"error: {error}")
