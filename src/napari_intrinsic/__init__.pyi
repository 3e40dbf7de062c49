__version__: str

