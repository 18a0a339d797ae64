# `cmake --install`, and a .deb and a tarball from `cpack`. The binary carries all of its data.
include(GNUInstallDirs)

install(TARGETS hawkeye)
install(DIRECTORY include/hawkeye TYPE INCLUDE)
install(FILES LICENSE RENAME copyright TYPE DOC)
install(FILES README.md TYPE DOC OPTIONAL)
install(DIRECTORY docs TYPE DOC)
install(DIRECTORY examples reference_kernels DESTINATION ${CMAKE_INSTALL_DATADIR}/hawkeye
  PATTERN __pycache__ EXCLUDE)

function(hawkeye_install_completion shell folder name)
  install(FILES src/cli/completion/hawkeye.${shell}
    DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder} RENAME ${name})
endfunction()
hawkeye_install_completion(bash bash-completion/completions hawkeye)
hawkeye_install_completion(zsh zsh/vendor-completions _hawkeye)
hawkeye_install_completion(fish fish/vendor_completions.d hawkeye.fish)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_VENDOR hawkeye)
set(CPACK_PACKAGE_CONTACT "The hawkeye project" CACHE STRING "The .deb's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION
  "It needs a Python with PyTorch 2 and, for a GPU, its vendor's compiler.
`hawkeye doctor` says what a machine lacks.")
set(CPACK_PACKAGE_FILE_NAME hawkeye-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "g++, binutils")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "openssh-client, slurm-client")
include(CPack)
