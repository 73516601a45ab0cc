# Cross-compiles for 64-bit Arm on Debian, and runs the tests under qemu-user. `make test-aarch64` uses it.
# LAMINA_AARCH64_ROOT is the folder into which scripts/setup.sh unpacked the Arm libraries.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)

# Boost is used as headers alone, so the host's package will do.
file(GLOB Boost_DIR /usr/lib/*/cmake/Boost-*)
set(CMAKE_PREFIX_PATH ${LAMINA_AARCH64_ROOT}/usr)
