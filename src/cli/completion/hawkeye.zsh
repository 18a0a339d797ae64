#compdef hawkeye
_hawkeye() {
  local -a offers
  offers=(${(f)"$(${words[1]} completion zsh --typed "${(j: :)words[1,CURRENT]}" 2>/dev/null)"})
  if (( ${#offers} )); then compadd -a offers; else _files; fi
}
# The file is either loaded from fpath, as the function itself, or sourced.
if [[ ${funcstack[1]} = _hawkeye ]]; then _hawkeye; else compdef _hawkeye hawkeye; fi
