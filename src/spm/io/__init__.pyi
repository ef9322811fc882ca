from .tables import write_table as write_table
from .gmt import read_gmt as read_gmt
