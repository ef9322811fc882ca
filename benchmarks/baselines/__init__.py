"""The methods and packages that spm is compared with."""
