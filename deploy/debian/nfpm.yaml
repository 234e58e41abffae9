# The Debian package. deploy/release sets the variables, and runs nfpm from the repository root.
name: bobbin
version: ${VERSION}
arch: ${ARCH}
section: admin
maintainer: The Bobbin project
homepage: https://github.com/bobbin-sched/bobbin
license: Apache-2.0
description: |-
  cluster scheduler that loses no state on leader failover
  Bobbin shares machines among queues, users and applications, in the style of
  Hadoop YARN. This package contains the server, the agent and the command-line
  client.

scripts:
  postinstall: deploy/debian/postinst
  preremove: deploy/debian/prerm
  postremove: deploy/debian/postrm

contents:
  - {src: "${BINARY}", dst: /usr/bin/bobbin, expand: true, file_info: {mode: 0755}}
  - {src: deploy/systemd/bobbin-*, dst: /usr/lib/systemd/system/, file_info: {mode: 0644}}
  - {src: deploy/systemd/sysusers.conf, dst: /usr/lib/sysusers.d/bobbin.conf, file_info: {mode: 0644}}
  - {src: deploy/systemd/defaults, dst: /etc/default/bobbin, type: config, file_info: {mode: 0644}}
  - {dst: /etc/bobbin, type: dir, file_info: {mode: 0700}}
  - {dst: /var/lib/bobbin, type: dir, file_info: {mode: 0755}}
  - {src: deploy/monitoring/alerts.yml, dst: /usr/share/bobbin/alerts.yml, file_info: {mode: 0644}}
  - {src: deploy/monitoring/dashboard.json, dst: /usr/share/bobbin/dashboard.json, file_info: {mode: 0644}}
  - {src: LICENSE, dst: /usr/share/doc/bobbin/copyright, file_info: {mode: 0644}}
  - {src: "${WORK}/bobbin.1.gz", dst: /usr/share/man/man1/bobbin.1.gz, expand: true}
  - {src: "${WORK}/bash", dst: /usr/share/bash-completion/completions/bobbin, expand: true}
  - {src: "${WORK}/zsh", dst: /usr/share/zsh/vendor-completions/_bobbin, expand: true}
  - {src: "${WORK}/fish", dst: /usr/share/fish/vendor_completions.d/bobbin.fish, expand: true}
