"""The fixed questions that both AutoJudge and Scout ask. Scout's own environment imports this too."""

QUESTIONS = {f"judge_{number}": f"Judge {number}. ".ljust(900, "x") for number in range(7)}
