from autojudge_ui.main import main

main()
