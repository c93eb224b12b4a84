"""What keeps a model from giving a wrong answer: checks of its data, its code and its verdict."""
