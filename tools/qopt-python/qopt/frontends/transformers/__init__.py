"""Makes a language model of transformers a module with entries and state."""
