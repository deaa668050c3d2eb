# shellcheck shell=bash
# Finds and installs the tools of the test scripts, which source it from the
# repository's root. Redis, Chromium and a C compiler come from apt, dnf, apk or
# Homebrew. Other tools go in .tools/, from Debian's packages and conda-forge.

tools=$PWD/.tools
# servers/ comes last, since it also holds Valkey under the name redis-server.
PATH=$tools/node/bin:$PATH:/usr/local/go/bin:/usr/sbin
PATH=$PATH:$tools/redis/bin:$tools/nginx/bin:$tools/caddy/bin:$tools/promtool/bin:$tools/checkers/bin:$tools/servers/bin

step() { printf '\n== %s\n' "$*"; }
have() { command -v "$1" >/dev/null; }
fail() { echo "$0: $*" >&2; exit 1; }

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif ! have sudo; then
    return 1
  elif [ -t 0 ]; then
    sudo "$@"
  else
    sudo -n "$@"
  fi
}

# system_install DEBIAN_PACKAGES OTHER_PACKAGES
# shellcheck disable=SC2086 # Each argument is a list of words.
system_install() {
  if have apt-get; then
    as_root apt-get update -qq &&
      as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $1
  elif have dnf; then
    as_root dnf install -y $2
  elif have apk; then
    as_root apk add $2
  elif have brew; then
    brew install $2
  else
    return 1
  fi
}

# conda_install FOLDER PACKAGE...
conda_install() {
  for conda in micromamba mamba conda; do
    if have "$conda"; then
      "$conda" create -y -q -p "$tools/$1" --override-channels -c conda-forge "${@:2}" && hash -r
      return
    fi
  done
  return 1
}

# debian_unpack PROGRAM PACKAGE takes one program out of its package. Installing the
# package would also start its server.
debian_unpack() {
  have apt-get && mkdir -p "$tools/$1/bin" || return 1
  (
    cd "$tools/$1" &&
      { apt-get download -qq "$2" || { as_root apt-get update -qq && apt-get download -qq "$2"; }; } &&
      dpkg-deb --extract "$2"_*.deb package &&
      mv package/usr/*bin/"$1" bin/ &&
      rm -r "$2"_*.deb package
  )
}

# need_package PROGRAM DEBIAN_PACKAGES OTHER_PACKAGES
need_package() {
  have "$1" && return
  step "installing $1"
  system_install "$2" "$3" || fail "could not install $1; put it on PATH and run this again"
}

# need_program PROGRAM PACKAGE
need_program() {
  have "$1" && return
  step "installing $1"
  debian_unpack "$1" "$2" || system_install "$2" "$2" || true
  have "$1" || fail "could not install $1; put it on PATH and run this again"
}

# need_from_conda FOLDER PROGRAMS PACKAGE...
need_from_conda() {
  for program in $2; do
    have "$program" && continue
    step "installing $2"
    conda_install "$1" "${@:3}" || fail "put micromamba on PATH, or else each of: $2"
    return
  done
}

need_redis() {
  have redis-server && [ "$(command -v redis-server)" != "$tools/servers/bin/redis-server" ] && return
  step "installing redis-server"
  system_install redis-server redis || conda_install redis redis-server || true
  hash -r
  have redis-server || fail "could not install redis-server; put it on PATH and run this again"
}

# The tests run TypeScript directly, which Node can since 22.18.
need_node() {
  node -e 'process.exit(process.features.typescript ? 0 : 1)' 2>/dev/null && return
  step "installing Node"
  conda_install node 'nodejs>=22.18,<23' || fail "put micromamba on PATH, or else Node 22.18 or later"
}
