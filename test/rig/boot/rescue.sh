#!/usr/bin/env bash
# Makes the rescue ramdisk in /srv/rescue: the agent's, and a layer with sshd that it
# fetches. `install` runs it in the tools chroot, with the layer's packages in /srv/debs.
set -euxo pipefail
guest=/srv/guest out=/srv/rescue layer=/srv/rescue-layer first=/srv/rescue-first
loaded=10 # numbers the modules, so that they sort in the order to load them in
rm -rf $out $layer $first
mkdir -p $out $layer/usr/sbin $first

for deb in /srv/debs/*.deb; do dpkg-deb -x "$deb" $layer; done
rm -rf $layer/usr/{share,lib/{systemd,udev}} $layer/{etc,var}
install -m 755 /srv/metalbus-rescue $layer/usr/sbin/
ln -s /busybox $layer/usr/bin/busybox
mkdir $layer/drivers
for file in $(chroot $guest modprobe -S "$(basename $guest/usr/lib/modules/*)" -a --show-depends button evdev bonding 8021q | awk '$1 == "insmod" && !seen[$2]++ {print $2}'); do
	loaded=$((loaded + 1))
	chroot $guest busybox xzcat "$file" >"$layer/drivers/$loaded-$(basename "$file" .xz)"
done
# It comes first in the PATH of agent-init, and does what systemd's units would.
cat >$layer/usr/sbin/ironic-python-agent <<'END'
#!/bin/sh
/usr/bin/ironic-python-agent "$@"
[ -e /etc/.rescued ] || exit
busybox killall -q udhcpc
for module in /drivers/*; do insmod "$module"; done
for keys in /dev/input/event*; do # one is the power button, and nobody presses the others
	{ dd if="$keys" of=/dev/null count=1 status=none && sync && { umount -a -r -t ext4,vfat; poweroff; }; } &
done
echo 'sshd:x:990:65534::/run/sshd:/usr/sbin/nologin' >>/etc/passwd
mkdir -p /dev/pts && mount -t devpts pts /dev/pts
busybox hostname rescue
exec metalbus-rescue
END
chmod +x $layer/usr/sbin/ironic-python-agent
tar -C $layer -cf $out/layer.tar .

zstd -dc /srv/images/agent.initramfs | (cd $first && cpio --quiet -i)
# shellcheck disable=SC2016
sed -i '/^agent)$/a /busybox wget -q -O - "${agent_root%/images/*}/rescue/layer.tar" | tar -C / -x' $first/init
grep -q layer.tar $first/init
(cd $first && find . | cpio --quiet -o -H newc) | zstd -q -3 -o $out/rescue.initramfs
rm -rf $layer $first /srv/debs
