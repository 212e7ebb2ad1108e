"""What the rules of several families are built from."""
