"""The null suite: how often each printed verdict is made where it is false, and where it is true."""
