import csv
import random

import pytest

from spm.io._table import Table, clean_cell

PIECES = ["a", "1", "NA", "x y", " ", "\t", "\x1f", "'=1", "e\u0301", "\xa0", '"', '"q,;"', '""']


def split_lines(lines, delimiter, width):
    """The reference: each line is parsed alone. None means that a row has too many cells."""
    rows = [
        next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
        for line in lines
    ]
    if any("".join(row[width:]).strip() for row in rows):
        return None
    return [[clean_cell(cell) for cell in (row + [""] * width)[:width]] for row in rows]


@pytest.mark.parametrize(("row_count", "width"), [(8, 3), (2, 17)])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_block_parser_matches_row_parser(delimiter, row_count, width):
    generator = random.Random(0)
    header = [f"c{index}" for index in range(width)]
    for _ in range(200):
        pieces = ["b", *generator.sample(PIECES, 2)]
        lines = [
            delimiter.join(
                "".join(generator.choices(pieces, k=generator.randrange(3)))
                for _ in range(generator.choice([width - 1, width + 1, *[width] * 20]))
            )
            for _ in range(row_count)
        ]
        table = Table.from_bytes("\n".join(["title", *lines]).encode(), "t.csv")
        table = table.slice_rows(1, header=header, delimiter=delimiter)
        expected = split_lines(map(table.get_line, range(len(table))), delimiter, width)
        if expected is None:
            with pytest.raises(ValueError, match=rf"line \d+: expected {width} cells"):
                table.read_text_frame()
        else:
            assert table.read_text_frame().to_numpy().tolist() == expected
