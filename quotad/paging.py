"""The pages of AdminService's listings."""

from quotad.refusals import invalid

MAX_PAGE_SIZE = 1000
MAX_SCANNED_PER_PAGE = 10_000


def read_page(page_size: int, page_token: str) -> tuple[int, int]:
    """The size of a page, and the position that it starts after."""
    if page_size < 0:
        raise invalid("page_size must not be negative")
    if page_token and not (page_token.isascii() and page_token.isdigit() and len(page_token) <= 18):
        raise invalid("page_token is not one that a previous page gave")
    return min(page_size or MAX_PAGE_SIZE, MAX_PAGE_SIZE), int(page_token or 0)
