"""Fetches the sources that are URLs. Later stages read local files in place."""

from dragoman.console import log_message
from dragoman.corpus.download import download_files
from dragoman.params.base import ParamsFile
from dragoman.params.data import DataParams
from dragoman.project.paths import ProjectPaths


def download_corpus(params: ParamsFile, paths: ProjectPaths) -> None:
    url_checksums = params.parse_section(DataParams).get_url_checksums()
    download_files(url_checksums, paths.download_cache, paths.downloads)
    if not url_checksums:
        log_message("Nothing to download")
