package toolenv

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kringle/kringle/cache"
)

// skopeo and ctr take their settings only as flags, so each gets a wrapper.
const (
	skopeoWrapper = "#!/bin/sh\nexec %s --registries-conf %s \"$@\"\n"
	ctrWrapper    = `#!/bin/sh
for word; do
	shift
	set -- "$@" "$word"
	case $last.$word in
	i.pull | image.pull | images.pull | content.fetch) set -- "$@" --hosts-dir %[2]s ;;
	esac
	last=$word
done
exec %[1]s "$@"
`
)

func (b *builder) images(mirrors []cache.Mirror) {
	registries := b.userRegistries()
	for _, m := range mirrors {
		u, err := url.Parse(m.URL)
		if err != nil {
			continue
		}
		name := strings.Replace(u.Host, "registry-1.docker.io", "docker.io", 1)
		registries += fmt.Sprintf("\n[[registry]]\nlocation = %q\n\n[[registry.mirror]]\nlocation = %q\ninsecure = true\n", name, b.address+"/"+m.Name)
		b.write("containerd/"+name+"/hosts.toml",
			fmt.Sprintf("server = %q\n\n[host.%q]\n  capabilities = [\"pull\", \"resolve\"]\n", m.URL, b.url(m)))
	}
	conf, hosts := b.write("containers/registries.conf", registries), filepath.Join(b.dir, "containerd")
	b.set("CONTAINERS_REGISTRIES_CONF", conf)
	b.notef("for containerd's daemon, copy the folders in %s to /etc/containerd/certs.d", hosts)

	bin := filepath.Dir(b.write("bin/"+originalFile, ""))
	if path := program("skopeo"); path != "" {
		b.write("bin/skopeo", fmt.Sprintf(skopeoWrapper, Quote(path), Quote(conf)))
	}
	if path := program("ctr"); path != "" {
		b.write("bin/ctr", fmt.Sprintf(ctrWrapper, Quote(path), Quote(hosts)))
	}
	rest := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return dir == bin })
	b.set("PATH", strings.Join(append([]string{bin}, rest...), string(filepath.ListSeparator)))
}

// userRegistries returns the registries.conf that ours takes the place of.
func (b *builder) userRegistries() string {
	named := b.original("containers", os.Getenv("CONTAINERS_REGISTRIES_CONF"), "")
	for _, path := range []string{named, inHome(".config/containers/registries.conf"), "/etc/containers/registries.conf"} {
		if text, err := os.ReadFile(path); err == nil {
			return string(text)
		}
	}
	return ""
}
