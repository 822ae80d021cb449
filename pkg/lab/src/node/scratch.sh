#!/usr/bin/env bash
# Runs a program as the first process of a scratch machine: new namespaces, child cgroups, and a
# root in memory. It guards against accidents, and is no security boundary.
#
# Usage: scratch.sh PROGRAM [ARGUMENT...], with
#   ROOT      an empty directory to mount the new root on
#   LOGS      what the new root has at /var/log
#   LAYERS    directories to lay over /usr, topmost first, separated by colons
#   SHARED    directories to show read-only at their own paths, separated by colons
#   ADDRESSES addresses for the new loopback interface
set -euo pipefail

# With cgroup v1, each hierarchy by its directory's name. With v2, only ".".
hierarchies() {
  if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    echo ". $(sed -n 's/^0:://p' /proc/self/cgroup)"
  else
    grep -v '^0::' /proc/self/cgroup | while IFS=: read -r _ name path; do echo "${name#name=} $path"; done
  fi
}

outside() {
  local name path parent groups=() status=0
  while read -r name path; do
    parent=/sys/fs/cgroup/$name$path
    # Under v2, a cgroup that has processes cannot give controllers to its children.
    [ "$name" != . ] || parent=/sys/fs/cgroup
    groups+=("$parent/shoal-node-$$")
    mkdir "${groups[-1]}"
    if [ "$name" = cpuset ]; then
      cat "$parent/cpuset.cpus" > "${groups[-1]}/cpuset.cpus"
      cat "$parent/cpuset.mems" > "${groups[-1]}/cpuset.mems"
    fi
  done < <(hierarchies)
  (
    for group in "${groups[@]}"; do echo $BASHPID > "$group/cgroup.procs"; done
    INSIDE=1 exec unshare --fork --kill-child --pid --mount --net --uts --ipc --cgroup bash "$0" "$@"
  ) || status=$?
  for _ in $(seq 50); do
    find "${groups[@]}" -depth -type d -delete 2> /dev/null || true
    [ -n "$(find "${groups[@]}" -prune 2> /dev/null)" ] || break
    sleep 0.1
  done
  return $status
}

make_files() {
  local directory
  mkdir -p usr etc proc sys dev run tmp root var/lib var/log var/tmp .old
  ln -s usr/bin usr/sbin usr/lib usr/lib64 .
  ln -s ../run var/run
  mount -t overlay -o "ro,lowerdir=$LAYERS:/usr" overlay usr
  mount --bind "$LOGS" var/log
  while read -r -d : directory; do
    case $directory in /usr | /usr/*) continue ;; esac
    mkdir -p ".$directory"
    mount --bind -o ro "$directory" ".$directory"
  done <<< "$SHARED:"
  cp -a /etc/alternatives /etc/passwd /etc/group etc/
  echo "127.0.0.1 localhost" > etc/hosts
  echo "nameserver 127.0.0.1" > etc/resolv.conf
  echo "ID=scratch" > etc/os-release
  tr -d - < /proc/sys/kernel/random/uuid > etc/machine-id
}

# No disks and no kernel log, since privileged pods get every device that the node has.
make_devices() {
  cp -a /dev/{null,zero,full,random,urandom,tty} dev/
  mkdir dev/pts dev/shm
  mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
  ln -s pts/ptmx /proc/self/fd dev/
  ln -s null dev/kmsg
  ln -s fd/2 dev/stderr
}

# Stands a plain file in for a kernel setting.
pretend() {
  echo "$2" > "run/${1##*/}"
  mount --bind "run/${1##*/}" "proc/sys/$1"
}

# Only the settings of the new network can be changed.
make_kernel() {
  local name
  mount -t proc proc proc
  mount --bind -o ro proc/sys proc/sys
  mount --bind proc/sys/net proc/sys/net
  mount -o remount,bind,rw proc/sys/net
  # The kubelet starts only with these values.
  pretend kernel/keys/root_maxbytes 25000000
  pretend kernel/keys/root_maxkeys 1000000
  pretend kernel/panic 10
  pretend kernel/panic_on_oops 1
  pretend vm/overcommit_memory 1
  pretend vm/panic_on_oom 0
  pretend kernel/random/boot_id "$(cat /proc/sys/kernel/random/uuid)"

  mount -t sysfs -o ro sysfs sys
  if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    mount -t cgroup2 cgroup2 sys/fs/cgroup
    mkdir sys/fs/cgroup/init
    echo 1 > sys/fs/cgroup/init/cgroup.procs
    sed -E 's/[a-z_]+/+&/g' sys/fs/cgroup/cgroup.controllers > sys/fs/cgroup/cgroup.subtree_control
    return
  fi
  mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
  while read -r name _; do
    mkdir "sys/fs/cgroup/$name"
    mount -t cgroup -o "${name/systemd/none,name=systemd}" cgroup "sys/fs/cgroup/$name"
  done < <(hierarchies)
}

inside() {
  local address
  mount -t tmpfs -o mode=755 tmpfs "$ROOT"
  cd "$ROOT"
  make_files
  make_devices
  make_kernel
  pivot_root . .old
  cd /
  umount --lazy /.old
  # Pods ask for mounts to propagate. Before the pivot, that would reach the real machine.
  mount --make-rshared /
  ip link set lo up
  for address in $ADDRESSES; do ip address add "$address/32" dev lo; done
  # Not `exec`: the shell stays, to reap what containers leave behind.
  timeout --foreground 20m "$@"
}

if [ -n "${INSIDE:-}" ]; then inside "$@"; else outside "$@"; fi
