const publishScript = `
cd /var/packages
while read -r name version path; do
  root=$(mktemp -d) && mkdir -p "$root/DEBIAN" "$root\${path%/*}" && chmod 755 "$root"
  echo "$version" >"$root$path"
  printf 'Package: %s\\nVersion: %s\\nArchitecture: all\\nMaintainer: nobody\\nDescription: test\\n' "$name" "$version" >"$root/DEBIAN/control"
  dpkg-deb --build "$root" "$name.deb" >/dev/null
done
for file in *.deb; do
  dpkg-deb --field "$file"
  printf 'Filename: ./%s\\nSize: %s\\nSHA256: %s\\n\\n' "$file" "$(stat -c %s "$file")" "$(sha256sum "$file" | cut -c-64)"
done >Packages
rm -f /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/var/packages ./' >/etc/apt/sources.list`;

/**
 * Gives a host a package source of its own, in place of those that it cannot reach. Each of `packages` is
 * `NAME VERSION PATH`, and holds its version in that one file. `kernel` stands for one that asks for a reboot.
 */
export const publishPackages = (lab, node, ...packages) =>
  lab.atConsole(node, `mkdir -p /var/packages; { ${publishScript}\n} <<'END'\n${packages.join("\n")}\nEND`);

export const kernel = (version) => `test-kernel ${version} /boot/vmlinuz-test`;

export async function installPublished(lab, node, ...packages) {
  await publishPackages(lab, node, ...packages);
  await lab.atConsole(node, "dpkg --install /var/packages/*.deb");
}
