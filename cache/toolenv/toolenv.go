// Package toolenv points package managers at a peer's mirrors. Most take a
// variable. For the others it writes files in a folder of its own, and never
// changes one of the user's.
package toolenv

import (
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/cache/internal/ecosystem"
)

// Variable is one setting of the environment.
type Variable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Env is what to set, and what is left for the user to do.
type Env struct {
	Variables []Variable `json:"variables"`
	Notes     []string   `json:"notes,omitempty"`
}

// builder gathers an Env. The first error stands.
type builder struct {
	Env
	address, dir string
	err          error
}

// Write returns the settings for mirrors that are served at address, a HOST:PORT,
// and writes the files that they name in dir.
func Write(dir, address string, mirrors []cache.Mirror) (Env, error) {
	b := &builder{Env: Env{Variables: []Variable{}}, address: address, dir: dir}
	byTool := map[string][]cache.Mirror{}
	for _, m := range mirrors {
		switch {
		case m.URL == "": // closed to this peer
		case m.Tool == "":
			b.notef("%s is at %s/; add it with --tool to have a tool pointed at it", m.Name, b.url(m))
		default:
			byTool[m.Tool] = append(byTool[m.Tool], m)
		}
	}
	for _, tool := range slices.Sorted(maps.Keys(byTool)) {
		b.point(tool, byTool[tool])
	}
	return b.Env, b.err
}

func (b *builder) point(tool string, mirrors []cache.Mirror) {
	switch tool {
	case ecosystem.Apt:
		b.apt(mirrors)
	case ecosystem.Images:
		b.images(mirrors)
	case ecosystem.Npm:
		b.npm(b.one(mirrors))
	case ecosystem.Go:
		b.set("GOPROXY", b.url(b.one(mirrors)))
	case ecosystem.Pip:
		b.pip(b.one(mirrors))
	case ecosystem.Cargo:
		b.cargo(b.one(mirrors))
	case ecosystem.Maven:
		m := b.one(mirrors)
		b.maven(m)
		b.gradle(m)
	case ecosystem.Conda:
		at := b.url(b.one(mirrors))
		b.set("CONDA_CHANNEL_ALIAS", at)
		b.set("MAMBA_CHANNEL_ALIAS", at)
	case ecosystem.Nix:
		b.extend("NIX_CONFIG", "\n", "substituters = "+b.url(b.one(mirrors))) //nolint:misspell // Nix's own word
	case ecosystem.HuggingFace:
		b.set("HF_ENDPOINT", b.url(b.one(mirrors)))
		b.set("HF_HUB_DISABLE_XET", "1") // Xet goes past any mirror
	}
}

// one picks the mirror for a tool that takes only one: a well-known name if there is one.
func (b *builder) one(mirrors []cache.Mirror) cache.Mirror {
	chosen := max(0, slices.IndexFunc(mirrors, func(m cache.Mirror) bool { return slices.Contains(cache.WellKnown(), m.Name) }))
	for i, m := range mirrors {
		if i != chosen {
			b.notef("%s is at %s/; %s uses %s unless you name it", m.Name, b.url(m), m.Tool, mirrors[chosen].Name)
		}
	}
	return mirrors[chosen]
}

func (b *builder) url(m cache.Mirror) string { return "http://" + b.address + "/" + m.Name }

func (b *builder) host() string {
	host, _, _ := net.SplitHostPort(b.address)
	return host
}

func (b *builder) set(name, value string) { b.Variables = append(b.Variables, Variable{name, value}) }

// extend adds to the end of what a variable holds already, once.
func (b *builder) extend(name, separator, value string) {
	before := strings.TrimSuffix(strings.TrimSuffix(os.Getenv(name), value), separator)
	if before != "" {
		value = before + separator + value
	}
	b.set(name, value)
}

func (b *builder) notef(format string, args ...any) {
	b.Notes = append(b.Notes, fmt.Sprintf(format, args...))
}

func (b *builder) npm(m cache.Mirror) {
	// These differ by the tool's version, and npm takes either letter case.
	for _, name := range []string{"npm_config_registry", "NPM_CONFIG_REGISTRY", "pnpm_config_registry", "YARN_REGISTRY"} {
		b.set(name, b.url(m)+"/")
	}
	b.set("npm_config_omit_lockfile_registry_resolved", "true")
	b.set("YARN_NPM_REGISTRY_SERVER", b.url(m))
	b.extend("YARN_UNSAFE_HTTP_WHITELIST", ",", b.host())
}

func (b *builder) pip(m cache.Mirror) {
	index := b.url(m) + "/"
	if !strings.HasSuffix(m.URL, "simple") {
		index += "simple/"
	}
	b.set("PIP_INDEX_URL", index)
	b.extend("PIP_TRUSTED_HOST", " ", b.address)
	b.set("UV_DEFAULT_INDEX", index)
}

// apt leaves the sources as they are: the port is a proxy for these hosts.
func (b *builder) apt(mirrors []cache.Mirror) {
	var config strings.Builder
	if before := b.original("apt", os.Getenv("APT_CONFIG"), ""); before != "" {
		fmt.Fprintf(&config, "#include %q;\n", before)
	}
	for _, m := range mirrors {
		for _, host := range append([]string{m.URL}, m.Also...) {
			u, err := url.Parse(host)
			if err != nil || u.Path != "" || u.Scheme != "http" {
				b.notef("for apt, write %s in your sources in place of %s", b.url(m), m.URL)
				break
			}
			fmt.Fprintf(&config, "Acquire::http::Proxy::%s \"http://%s\";\n", u.Hostname(), b.address)
		}
	}
	b.set("APT_CONFIG", b.write("apt/apt.conf", config.String()))
}
