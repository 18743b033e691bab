#!/usr/bin/env bash
# Makes the ramdisk and the tenant's image from /srv/agent and /srv/guest, in
# /srv/images. `install` runs it in the tools chroot. It needs no loop device.
set -euxo pipefail
agent=/srv/agent guest=/srv/guest out=/srv/images work=/srv/work
rm -rf $work "${out:?}"/*
mkdir $work
kernel=$(basename $guest/usr/lib/modules/*)
unused=(usr/share/{doc,man,info,locale,i18n,zoneinfo/right} var/{cache,lib/apt/lists} usr/lib/x86_64-linux-gnu/gconv)

copy() { # FROM TO [PATTERN...]: without what is unused, and what the patterns match
	mkdir -p "$2"
	tar -C "$1" -c --exclude-from=<(printf './%s/*\n' "${unused[@]}"; printf '%s\n' "${@:3}") . | tar -C "$2" -xp
}
modules() { # ROOT NAME...: these modules and what they need, uncompressed
	local file
	for file in $(chroot $guest modprobe -S "$kernel" -a --show-depends "${@:2}" | awk '$1 == "insmod" && !seen[$2]++ {print $2}'); do
		file=/usr${file#/usr}
		mkdir -p "$1${file%/*}"
		chroot $guest busybox xzcat "$file" >"$1${file%.xz}"
		echo "${file%.xz}"
	done
}
pack() { (cd "$1" && find . | cpio --quiet -o -H newc) | zstd -q -3 -f -o "$2"; }

# The ramdisk. It borrows the guest's kernel.
ram=$work/ram
copy $agent $ram tests ./var/lib/dpkg ./usr/lib/{apt,'udev/hwdb.*',x86_64-linux-gnu/{'perl*','libapt*','libdb-*'}} \
	./usr/share/{'perl*','python-babel*',ieee-data,misc/pci.ids} ./usr/bin/{'perl*',sqv,'apt*',qemu-{io,nbd,storage-daemon}} \
	./usr/lib/python3/dist-packages/{grpc,gevent,google,eventlet,redis,docutils,zope}
modules $ram efivarfs vfat nls_cp437 nls_ascii nls_utf8 isofs ext4 >/dev/null
cp $guest/usr/lib/modules/"$kernel"/modules.{builtin*,order} $ram/usr/lib/modules/"$kernel"/
chroot $ram depmod "$kernel"
chroot $ram python3 -m compileall -q /usr/lib/python3/dist-packages/ironic_python_agent
for verb in poweroff reboot; do
	# The pause lets the agent answer the call first.
	printf '#!/bin/sh\n(sleep 1; /busybox %s -f) >/dev/null 2>&1 &\n' $verb >$ram/usr/sbin/$verb
	chmod +x $ram/usr/sbin/$verb
done
: >$ram/etc/resolv.conf
echo agent >$ram/etc/hostname
mksquashfs $ram $out/agent.squashfs -quiet -no-progress -comp lz4 -b 64K
first=$work/first
install -D -m 755 /srv/agent-init $first/init
cp $guest/usr/bin/busybox $first/
modules $first virtio_pci virtio_blk virtio_net loop squashfs overlay >$first/modules
pack $first $out/agent.initramfs
cp $guest/boot/vmlinuz-"$kernel" $out/agent.kernel

# The tenant's system: Debian's systemd, cloud-init and sshd, without what only costs an
# emulated processor time. Its initramfs only loads the disk's driver.
root=$work/root
copy $guest $root './boot/initrd*' ./usr/lib/{grub,apt,'udev/hwdb.*','x86_64-linux-gnu/'{'perl*','libapt*'}} ./usr/bin/{'perl*',sqv,'apt*','grub-*'} \
	./usr/lib/modules/"$kernel"/kernel './usr/lib/systemd/system-generators/*' './usr/lib/python3/dist-packages/jsonschema*' \
	./var/lib/dpkg/info ./usr/share/grub './etc/ssh/ssh_host_*' ./usr/sbin/policy-rc.d
modules $root virtio_net bonding 8021q button evdev isofs vfat nls_cp437 nls_ascii nls_utf8 >/dev/null
chroot $root depmod "$kernel"
find $root/usr/lib/udev/rules.d -type f -regextype egrep ! -regex '.*(default|input-id|power-switch|net-.*|drivers|systemd)\.rules' -delete
early=$work/early
mkdir -p $early/{dev,root}
cp $guest/usr/bin/busybox $early/
{
	echo '#!/busybox sh'
	modules $early virtio_pci virtio_blk ext4 | sed 's|^|/busybox insmod |'
	echo '/busybox mount -t devtmpfs dev /dev'
	echo '/busybox mount -t ext4 /dev/vda3 /root && exec /busybox switch_root /root /sbin/init'
} >$early/init
chmod +x $early/init
pack $early $root/boot/initrd
echo '/dev/vda3 / ext4 defaults 0 0' >$root/etc/fstab
echo unset >$root/etc/hostname
: >$root/etc/machine-id
rm -f $root/etc/resolv.conf && : >$root/etc/resolv.conf
cat >$root/etc/cloud/cloud.cfg.d/90-rig.cfg <<END
# Only the config drive: nothing ever asks a metadata address.
datasource_list: [ConfigDrive, None]
ssh_genkeytypes: [ed25519]
cloud_init_modules: [bootcmd, write_files, set_hostname, update_etc_hosts, users_groups, ssh]
cloud_config_modules: [runcmd]
cloud_final_modules: [scripts_user]
manage_etc_hosts: localhost
system_info:
  network: {renderers: [networkd], activators: [networkd]}
END
chroot $root systemctl enable systemd-networkd.service
chroot $root systemctl add-wants multi-user.target cloud-init.target
# logind stays, since it obeys the power button.
chroot $root systemctl mask {apt-daily{,-upgrade},e2scrub_all,fstrim,dpkg-db-backup,systemd-tmpfiles-clean}.timer getty.target \
	{dev-{hugepages,mqueue},sys-{fs-fuse-connections,kernel-{config,debug,tracing}}}.mount proc-sys-fs-binfmt_misc.automount \
	{e2scrub_reap,ldconfig,sshd-keygen,grub-common,kmod-static-nodes,modprobe@}.service \
	systemd-{hwdb-update,journal-{catalog-update,flush},firstboot,binfmt,modules-load,pstore,random-seed,sysctl,sysusers}.service \
	systemd-{update-done,machine-id-commit,tmpfiles-setup-dev{,-early},network-generator,udev-load-credentials}.service \
	systemd-networkd-{persistent-storage,wait-online}.service systemd-resolved.service

# GPT with a boot loader for BIOS (1), one for UEFI (2), and the root (3).
disk=$out/debian.raw
size=$(($(du -sm $root | cut -f1) * 11 / 10 + 60))
truncate -s $((size + 7))M $disk
sgdisk -n 1:2048:+1M -t 1:ef02 -n 2:4096:+4M -t 2:ef00 -n 3:12288:+${size}M $disk
mkdir -p $root/boot/grub
cat >$root/boot/grub/grub.cfg <<END
linux /boot/vmlinuz-$kernel console=ttyS0 quiet systemd.show_status=1 mitigations=off cryptomgr.notests no_timer_check nokaslr norandmaps init_on_alloc=0 lsm=capability
initrd /boot/initrd
boot
END
mke2fs -q -t ext4 -L root -d $root -E offset=$((12288 * 512)) $disk ${size}M
grub() { chroot $guest grub-mkimage -O "$1" -p '(,gpt3)/boot/grub' part_gpt ext2 normal linux boot "${@:2}"; }
grub i386-pc biosdisk >$work/core.img
grub x86_64-efi >$work/BOOTX64.EFI
python3 - $disk $guest/usr/lib/grub/i386-pc/boot.img $work/core.img <<'END'
import struct, sys
boot, core = (bytearray(open(name, "rb").read()) for name in sys.argv[2:])
struct.pack_into("<Q", boot, 0x5C, 2048)  # where the first sector of core.img is
struct.pack_into("<Q", core, 0x1F4, 2049)  # and the rest of it
with open(sys.argv[1], "r+b") as disk:
    disk.write(boot[:440])
    disk.seek(2048 * 512)
    disk.write(core)
END
mkfs.vfat -C $work/esp 4096
mmd -i $work/esp ::EFI ::EFI/BOOT
mcopy -i $work/esp $work/BOOTX64.EFI ::EFI/BOOT/
dd if=$work/esp of=$disk bs=1M seek=2 conv=notrunc status=none
qemu-img convert -O qcow2 $disk $out/debian.qcow2

# cloud-init writes no bonds or VLANs for networkd. So a second image has netplan and a
# resolver, as Debian's own cloud images do, and boots more slowly.
sed -i 's/\[networkd\]/[netplan]/g' $root/etc/cloud/cloud.cfg.d/90-rig.cfg
cp -a {$guest,$root}/usr/lib/systemd/system-generators/netplan
chroot $root systemctl unmask systemd-resolved.service
ln -sf /run/systemd/resolve/stub-resolv.conf $root/etc/resolv.conf
cp $disk $work/netplan.raw
mke2fs -q -F -t ext4 -L root -d $root -E offset=$((12288 * 512)) $work/netplan.raw ${size}M
qemu-img convert -O qcow2 $work/netplan.raw $out/debian.netplan.qcow2
cd $out
# A raw image whose name does not tell, and one that fits no disk.
ln debian.raw debian.img
qemu-img create -q -f qcow2 large.qcow2 1G
sha256sum debian.* large.* >SHA256SUMS
du -sm $ram $root
ls -l
rm -rf $work
