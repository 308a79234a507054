import pytest

from retinue.protocols.console.markdown import markdown


@pytest.mark.parametrize("url", ["javascript:x()", "data:image/png;base64,AA", "/v1", "//a.test"])
def test_only_a_whole_web_or_mail_address_becomes_a_link(url):
    assert markdown(f"[a]({url}) ![b]({url})") == f"<p>[a]({url}) ![b]({url})</p>\n"


def test_a_column_is_aligned_without_a_style_attribute():
    assert '<td class="right">1</td>' in markdown("| n |\n| -: |\n| 1 |")


def test_a_link_that_is_used_many_times_is_not_copied_for_each():
    text = f"[x]: https://a.test/{'a' * 2000}\n\n{'[x] ' * 2000}"
    assert len(markdown(text)) < 2 * len(text)
