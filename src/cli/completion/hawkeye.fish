complete -c hawkeye -a '(hawkeye completion fish --typed (commandline -cp | string collect) 2>/dev/null)'
