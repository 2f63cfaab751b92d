"""Start the dashboard from a checkout, as Hugging Face Spaces does."""

from evenhand.cli import main

if __name__ == "__main__":
    main(["serve"])
