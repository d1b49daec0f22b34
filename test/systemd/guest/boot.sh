# What the guest runs once it has booted.
set -e
mkswap --quiet /dev/vdc
truncate --size 1G /var/large
ln -s /opt/node /usr/local/bin/node
ln -s /opt/package/dist/cli/main.js /usr/local/bin/acpx-lifecycle
# On one disk and with one owner, every state directory can link the wrapper, and need not copy it.
mount -o remount,rw /opt
install -d -o tester /opt/hosts
chown -R tester /opt/package/dist/bin
modprobe virtio_console
udevadm settle
exec node /opt/package/test/systemd/guest/relay.mjs /dev/virtio-ports/relay
