"""Event logs. `read_events` and `SequenceDatabase.from_events` share these steps.

roles         assigns the sample, time and item columns
time_columns  completes the time with its date, time of day and time zone
time_parser   converts those columns to numbers or dates; `dates` parses the text of dates
order_checks  compares an inferred time with the other columns
values        encodes sample ids and items
encoding      builds the token stream of a data frame; `sorting` orders its events
"""
