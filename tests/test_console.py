import sys

from dragoman import console


def test_a_log_gets_plain_lines_with_the_time_left(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(console.time, "monotonic", lambda: now[0])
    with console.Progress("train") as progress:
        for now[0] in range(1, 41):
            progress.update(now[0] / 100, "epoch 1")
    assert capsys.readouterr().err == (
        "train: 15%, about 1 min 25 s left, epoch 1\ntrain: 30%, about 1 min 10 s left, epoch 1\n"
    )


def test_a_terminal_gets_a_bar_that_messages_appear_above(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(console, "TERMINAL_UPDATE_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    with console.Progress("train") as progress:
        progress.update(0.5, "[bold]")
        console.log_message("Step 100")
    output = capsys.readouterr().err
    assert "train: 50%, about 0 s left, [bold]" in output
    assert "\r\x1b[2KStep 100\n" in output


def test_a_table_aligns_wide_characters_and_keeps_markup_as_text():
    assert (
        console.format_table([["中文", "[red]x"], ["abc", ""], ["", ":smile:"]]) == "中文  [red]x\nabc\n      :smile:"
    )
