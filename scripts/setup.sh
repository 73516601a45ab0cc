#!/usr/bin/env bash
# Installs what is missing for one level of work. Each level includes those before it.
#   setup.sh build        the compiler and the libraries
#   setup.sh test VENV    the test frameworks, and a virtual environment at VENV
#   setup.sh lint VENV    the linters
# Beside those levels, and for Debian:
#   setup.sh sanitize VENV  the test level, and Clang with its sanitizers and libFuzzer
#   setup.sh aarch64 DIR    the build level, a cross compiler and an emulator, and Arm libraries unpacked in DIR
set -euo pipefail

level=${1:?usage: setup.sh build|test|lint|sanitize|aarch64 [DIR]}
requirements=$(dirname "$0")/requirements.txt

packages=(g++ cmake ninja-build ccache libhwy-dev libprotozero-dev libfmt-dev libxxhash-dev libboost-dev
          libcli11-dev nlohmann-json3-dev zlib1g-dev)
if [[ $level == aarch64 ]]; then
  packages+=(g++-aarch64-linux-gnu qemu-user)
elif [[ $level != build ]]; then
  packages+=(libgtest-dev librapidcheck-dev libbenchmark-dev python3-dev python3-venv pkg-config)
  # For the tests of the plan page, which are skipped without it. Ubuntu has Chromium only as a snap.
  if grep -qsx ID=debian /etc/os-release; then packages+=(chromium-headless-shell); fi
fi
if [[ $level == lint ]]; then
  packages+=(clang-format clang-tidy)
elif [[ $level == sanitize ]]; then
  packages+=(clang lld llvm libclang-rt-dev)
fi

install_packages() {
  if ! command -v apt-get > /dev/null; then
    echo "This system has no apt. Lamina needs the equivalents of: ${packages[*]}" >&2
    return
  fi
  local missing=() as_root=()
  for package in "${packages[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2> /dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  if ((EUID != 0)); then
    command -v sudo > /dev/null || { echo "As root, run: apt-get install ${missing[*]}" >&2; exit 1; }
    as_root=(sudo)
  fi
  # One unreachable third-party source fails the update, though the install may well work.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=120 "${missing[@]}"
}

make_venv() {
  local venv=$1
  "$venv/bin/python" -c 'import pip' 2> /dev/null || python3 -m venv --clear "$venv"
  if ! cmp -s "$requirements" "$venv/requirements.txt"; then
    echo "Installing Python packages into $venv" >&2
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$requirements"
    cp "$requirements" "$venv/requirements.txt"
  fi
}

# With package lists of its own, so the system needs no second architecture.
unpack_arm_libraries() {
  local root=$1
  [[ -e $root/complete && -e $root/usr/include/zlib.h ]] && return
  echo "Unpacking Arm libraries into $root" >&2
  mkdir -p "$root/lists/partial"
  cd "$root"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State::Lists=$PWD/lists"
             -o Dir::State::Status=/dev/null -o "Dir::Cache=$PWD/lists")
  "${apt[@]}" update || true
  # The name of Highway's library package differs between releases.
  "${apt[@]}" download libhwy-dev '?name(^libhwy[0-9][0-9t]*$)' libgtest-dev libgmock-dev librapidcheck-dev \
    zlib1g-dev
  for package in *.deb; do dpkg-deb --extract "$package" .; done
  rm -r lists ./*.deb
  touch complete
}

install_packages
case $level in
  build) ;;
  aarch64) unpack_arm_libraries "${2:?the folder for the Arm libraries is missing}" ;;
  *) make_venv "${2:?the path of the virtual environment is missing}" ;;
esac
