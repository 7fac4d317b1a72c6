"""The outer-product emulator (Rougier 2008), for simulators with many outputs."""
