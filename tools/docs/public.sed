# Prepares a header for Doxygen. Every line keeps its number.

# Private fields and enum values end in an underscore, and padding has no name.
s/^    [^/ ][^;]*[a-z]_(\[\w+\])*;.*//
s/^    void \(\*\w+_\).*//
s/^    SPW_\w+_ = .*//
s/^    uint\w+ : .*//

# A comment behind "type a, b;" is for every name, but Doxygen would give it to one.
:split
s|^(.*    )(\w[a-z0-9_ ]* )([][*a-z0-9_]+), ([^;()]+); +(/\*\*< [^*]* \*/)$|\1\2\3; \5    \2\4; \5|
t split
