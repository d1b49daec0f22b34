# What the guest runs once it has booted.
set -e
mkswap /dev/vdc >/dev/null
truncate --size 1G /var/large
ln -s /opt/node /usr/local/bin/node
ln -s /opt/package/dist/cli/main.js /usr/local/bin/acpx-lifecycle
mount -o remount,rw /opt
install -d -o tester /opt/hosts
modprobe virtio_console
udevadm settle
exec node /opt/package/test/systemd/guest/relay.mjs /dev/virtio-ports/relay
