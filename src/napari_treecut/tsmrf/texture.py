from dataclasses import dataclass


@dataclass
class Texture:
    pass
