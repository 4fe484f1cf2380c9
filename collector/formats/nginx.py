"""nginx's config. The value of a header or a parameter is one word, which a flag may follow."""

from driftline.collector.formats.described import DescribedFormat
from driftline.schemas.keys import KeyPath

_FLAG_OF = {
    "add_header": " always",
    "fastcgi_param": " if_not_empty",
    "scgi_param": " if_not_empty",
    "uwsgi_param": " if_not_empty",
}


class Nginx(DescribedFormat):
    def literal(self, field: KeyPath, value: str) -> str:
        word, flag = _split(field, value)
        return super().literal(field, word) + flag

    def quoted(self, field: KeyPath, value: str) -> str:
        word, flag = _split(field, value)
        return super().quoted(field, word) + flag


def _split(field: KeyPath, value: str) -> tuple[str, str]:
    flag = _FLAG_OF.get(field[-2], "") if len(field) > 1 else ""
    return (value.removesuffix(flag), flag) if value.endswith(flag) else (value, "")


FORMAT = Nginx("nginx")
