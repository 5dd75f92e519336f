"""From a module to an exported program that means the same."""
