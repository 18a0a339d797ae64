# shellcheck shell=bash
_hawkeye() {
  mapfile -t COMPREPLY < <("$1" completion bash --typed "${COMP_WORDS[*]:0:COMP_CWORD+1}" 2>/dev/null)
}
complete -o default -F _hawkeye hawkeye
