from autojudge_ui.main import program

program()
