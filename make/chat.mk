# The language model. It is a Cargo workspace of its own, so that other builds leave `tokenizers` out.

MORE_TESTS += test-chat
LINTS += lint-chat

CHAT_CARGO = --manifest-path chat/Cargo.toml --target-dir $(CARGO_TARGET_DIR)/chat
PROMPT ?= What is a tensor? Answer in two sentences.

.PHONY: chat test-chat lint-chat

# The prompt goes through the environment, unexpanded, so that any text is safe in it.
unexport PROMPT
chat: export CHAT_PROMPT := $(value PROMPT)
chat: $(SMOLLM) | rust ## stream SmolLM2's reply to PROMPT="..."; options go in ARGS="--weights q8"
	@$(CARGO) run --release $(CHAT_CARGO) -- --model $(MODELS)/SmolLM2-135M-Instruct- $(ARGS) -- "$$CHAT_PROMPT"

test-chat: $(SMOLLM) | rust
	$(CARGO) test --release $(CHAT_CARGO)

# In the profile of the tests, so that both use one build of the macros.
lint-chat: | rust
	$(CARGO) fmt --manifest-path chat/Cargo.toml --check
	$(CARGO) clippy --release --all-targets $(CHAT_CARGO) -- -D warnings
