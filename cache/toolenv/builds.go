package toolenv

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/cache/internal/ecosystem"
)

// cargo takes another source for crates.io only from a file in its home.
func (b *builder) cargo(m cache.Mirror) {
	home := b.original("cargo", os.Getenv("CARGO_HOME"), inHome(".cargo"))
	config, err := os.ReadFile(filepath.Join(home, "config"))
	if err != nil {
		config, _ = os.ReadFile(filepath.Join(home, "config.toml")) // most have none
	}
	source := "sparse+" + b.url(m) + "/"
	if bytes.Contains(config, []byte("replace-with")) {
		b.notef("cargo's settings in %s replace a source already; point that at %s", home, source)
		return
	}
	b.write("cargo/config.toml", fmt.Sprintf("%s\n[source.crates-io]\nreplace-with = \"kringle\"\n\n[source.kringle]\nregistry = %q\n", config, source))
	b.set("CARGO_HOME", b.overlay("cargo", home, "config", "config.toml"))
}

const mavenMirror = `<mirror><id>kringle</id><mirrorOf>central</mirrorOf><url>%s/</url></mirror>`

var xmlComment = regexp.MustCompile(`(?s)<!--.*?-->`)

// maven gets global settings of ours, so that the user's own still apply. Before
// 3.9 it reads no arguments from a variable, but can be given another conf folder.
func (b *builder) maven(m cache.Mirror) {
	settings, conf := "<settings></settings>", ""
	if mvn, err := filepath.EvalSymlinks(program("mvn")); err == nil && mvn != "." {
		conf = filepath.Join(mvn, "..", "..", "conf")
	}
	if text, err := os.ReadFile(filepath.Join(conf, "settings.xml")); err == nil && conf != "" {
		settings = xmlComment.ReplaceAllString(string(text), "")
	}
	if !strings.Contains(settings, "<mirrors>") {
		settings = strings.Replace(settings, "</settings>", "<mirrors></mirrors></settings>", 1)
	}
	path := b.write("maven/settings.xml", strings.Replace(settings, "<mirrors>", "<mirrors>"+fmt.Sprintf(mavenMirror, b.url(m)), 1))
	if strings.ContainsAny(path, " \t") {
		b.notef("Maven cannot take a path with a space from a variable; run it with -gs %s", Quote(path))
		return
	}
	b.extend("MAVEN_ARGS", " ", "-gs "+path)
	if conf != "" {
		b.extend("MAVEN_OPTS", " ", "-Dmaven.conf="+b.overlay("maven", conf, "settings.xml"))
	}
}

const gradleScript = `def redirect = { repositories ->
    repositories.withType(MavenArtifactRepository).configureEach { repository ->
        if (repository.url.toString().replaceAll('/$', '') in [%s]) {
            repository.url = '%s/'
            repository.allowInsecureProtocol = true
        }
    }
}
beforeSettings { settings ->
    redirect(settings.buildscript.repositories)
    redirect(settings.pluginManagement.repositories)
    redirect(settings.dependencyResolutionManagement.repositories)
}
allprojects { project ->
    redirect(project.buildscript.repositories)
    redirect(project.repositories)
}
`

// gradle runs each script in its home's init.d.
func (b *builder) gradle(m cache.Mirror) {
	home := b.original("gradle", os.Getenv("GRADLE_USER_HOME"), inHome(".gradle"))
	_, central := ecosystem.Known("maven")
	var replaced []string
	for _, host := range slices.Concat([]string{m.URL}, m.Also, central) {
		replaced = append(replaced, "'"+strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(host)+"'")
	}
	b.write("gradle/init.d/kringle.gradle", fmt.Sprintf(gradleScript, strings.Join(replaced, ", "), b.url(m)))
	b.overlay("gradle/init.d", filepath.Join(home, "init.d"), "kringle.gradle")
	b.set("GRADLE_USER_HOME", b.overlay("gradle", home, "init.d"))
}
