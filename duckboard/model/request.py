"""One HTTP GET through urllib3. A login or a token goes to its own server, and no further."""

from collections.abc import Mapping
from urllib.parse import unquote_to_bytes, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

_MOST_REDIRECTS = 10


def request(url: str, headers: Mapping[str, str], timeout_s: float) -> urllib3.BaseHTTPResponse:
    """urllib3 would follow redirects too, but it reads each one's body, with no limit."""
    headers, home, address = {**_login(url, "Authorization"), **headers}, _server(url), url
    for _ in range(_MOST_REDIRECTS + 1):
        response = _pool(address).request(
            "GET",
            urlsplit(address)._replace(netloc=_server(address)[1]).geturl(),
            headers=headers if _server(address) == home else {},
            timeout=timeout_s,
            retries=False,
            redirect=False,
            preload_content=False,
        )
        if not (location := response.get_redirect_location()):
            return response
        response.close()
        address = urljoin(address, location)
    raise ValueError(f"over {_MOST_REDIRECTS} redirects")


def _pool(url: str) -> urllib3.PoolManager:
    """urllib3 does not read `https_proxy` and its kin."""
    scheme, host = _server(url)
    if not (proxy := getproxies().get(scheme)) or proxy_bypass(host):
        return urllib3.PoolManager()
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    return urllib3.ProxyManager(proxy, proxy_headers=_login(proxy, "Proxy-Authorization"))


def _server(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.rpartition("@")[2]


def _login(url: str, header: str) -> dict[str, str]:
    parts = urlsplit(url)
    if parts.username is None:
        return {}
    pair = unquote_to_bytes(f"{parts.username}:{parts.password or ''}").decode("latin-1")
    return {header: urllib3.make_headers(basic_auth=pair)["authorization"]}
