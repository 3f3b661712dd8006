package toolenv_test

import (
	"crypto/ed25519"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

const (
	npmInstalled = "\ntest -f node_modules/@team/hello/package.json -a -f node_modules/plain/package.json\n"
	// A lock file must work where the mirror has another address.
	portable = "if grep 127.0.0.1 *.lock *-lock.* 2>/dev/null | grep .; then exit 1; fi\n"
)

var clients = []client{
	{"apt", "apt-get", "debian", publishDeb, `
		mkdir -p etc/apt/preferences.d var/lib/apt/lists/partial var/cache/apt/archives/partial; touch status
		echo 'deb [trusted=yes] http://deb.debian.org/debian flat/' >etc/apt/sources.list
		echo "Dir \"$PWD\"; Dir::State::status \"$PWD/status\"; APT::Sandbox::User root;" >own.conf
		export APT_CONFIG=$PWD/own.conf; eval "$("$PEER" mirror env)"
		apt-get update --error-on=any; apt-get download hello; test -f hello_1.0_all.deb`},
	{"npm", "npm", "npm", publishNpm, "echo {} >package.json; npm install --no-audit --no-update-notifier @team/hello plain" + npmInstalled + portable},
	{"pnpm", "pnpm", "npm", publishNpm, "echo {} >package.json; pnpm add --config.update-notifier=false @team/hello plain" + npmInstalled},
	{"yarn1", "yarn", "npm", publishNpm, "echo {} >package.json; yarn add @team/hello plain" + npmInstalled + portable +
		"rm -r node_modules; yarn install --frozen-lockfile --cache-folder ../empty" + npmInstalled},
	{"yarn4", "yarn4", "npm", publishNpm, `export YARN_NODE_LINKER=node-modules YARN_ENABLE_TELEMETRY=0
		echo {} >package.json; yarn4 add @team/hello plain` + npmInstalled},
	{"go", "go", "go", publishModule, `go telemetry off; export GOSUMDB=$SUMDB_KEY GOFLAGS=-modcacherw GOTOOLCHAIN=local
		go mod init app; go get example.com/hello/inner; test -d ~/go/pkg/mod/cache/download/sumdb`},
	{"pip", "pip", "pypi", publishWheel, "pip install --disable-pip-version-check --target . hello; test -f hello.py"},
	{"uv", "uv", "pypi", publishWheel, "uv pip install --python python3 --target . hello; test -f hello.py"},
	{"cargo", "cargo", "cargo", publishCrate, `cargo init --vcs none --name app; echo 'hello = "1"' >>Cargo.toml; cargo fetch
		grep crates.io-index Cargo.lock`},
	{"maven", "mvn", "maven", publishJar, `echo '<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId>
		<parent><groupId>test</groupId><artifactId>parent</artifactId><version>1</version></parent></project>' >pom.xml
		mvn -B -C validate`},
	{"gradle", "gradle", "maven", func(t *testing.T, n *internet) []string {
		return append(publishJar(t, n), n.put(central+"hello/1/hello-1.jar", zipped("a", "b")))
	}, `echo "repositories { mavenCentral() }; configurations { c }; dependencies { c 'test:hello:1' }
		tasks.register('get', Copy) { from configurations.c; into 'out' }" >build.gradle
		gradle --no-daemon -q get; test -f out/hello-1.jar`},
	{"conda", "conda", "conda", publishConda, "conda create -q -y -p ./env --override-channels -c conda-forge hello; test -f env/hello.txt"},
	{"nix", "nix-store", "nix", publishNar, `echo hello >hello; path=$(nix-store --store "$PWD/a" --add hello)
		nix-store --store "$PWD/b" --option build-users-group '' -r "$path"; cmp hello "b$path"`},
	{"huggingface", "hf", "huggingface", publishModel, "hf download team/model weights.safetensors --local-dir .; grep -q weights weights.safetensors"},
	{"skopeo", "skopeo", "docker", publishImage, "skopeo --insecure-policy copy -q docker://app:1 dir:image"},
	{"containerd", "containerd", "docker", publishImage, `socket=$(mktemp -u); printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]' >config
		containerd -c config -l fatal --root "$PWD/root" --state "$PWD/state" -a "$socket" & trap "kill $!; wait" EXIT
		ctr -a "$socket" --connect-timeout 60s content fetch docker.io/library/app:1 >/dev/null`},
}

const asJSON = "Content-Type: application/json"

func publishDeb(_ *testing.T, n *internet) []string {
	const deb = "!<arch>\nhello"
	packages := fmt.Sprintf("Package: hello\nVersion: 1.0\nArchitecture: all\nFilename: pool/hello_1.0_all.deb\nSize: %d\nSHA256: %s\n\n", len(deb), sum(deb))
	n.put("deb.debian.org/debian/flat/Release", fmt.Sprintf("Date: Thu, 01 Jan 2026 00:00:00 UTC\nSHA256:\n %s %d Packages\n", sum(packages), len(packages)))
	return []string{n.put("deb.debian.org/debian/flat/Packages", packages), n.put("deb.debian.org/debian/pool/hello_1.0_all.deb", deb)}
}

func publishNpm(_ *testing.T, n *internet) (files []string) {
	for name, file := range map[string]string{"@team/hello": "/-/@team/hello-1.0.0.tgz", "plain": "/-/plain-1.0.0.tgz"} {
		tarball := gzipped("package/package.json", fmt.Sprintf(`{"name":%q,"version":"1.0.0"}`, name))
		at := n.put("registry.npmjs.org/"+name+file, tarball)
		metadata := n.put("registry.npmjs.org/"+name, fmt.Sprintf(`{"name":%[1]q,"dist-tags":{"latest":"1.0.0"},"time":{"1.0.0":"2020-01-01T00:00:00Z"},
			"versions":{"1.0.0":{"name":%[1]q,"version":"1.0.0","dist":{"tarball":"https://%s","shasum":"%x"}}}}`, name, at, sha1.Sum([]byte(tarball))), asJSON)
		files = append(files, at, metadata)
	}
	return files
}

var sumdbKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

func sumdbIdentity() (hash, public []byte) {
	public = append([]byte{1}, sumdbKey.Public().(ed25519.PublicKey)...)
	whole := sha256.Sum256(append([]byte("sum.golang.org\n"), public...))
	return whole[:4], public
}

func sumdbVerifier() string {
	hash, public := sumdbIdentity()
	return fmt.Sprintf("sum.golang.org+%x+%s", hash, base64.StdEncoding.EncodeToString(public))
}

// publishModule also serves a checksum database with this one record.
func publishModule(_ *testing.T, n *internet) []string {
	const module, mod, code = "example.com/hello", "module example.com/hello\n", "package inner\n"
	files := []string{module + "@v1.0.0/go.mod", mod, module + "@v1.0.0/inner/a.go", code}
	hashOf := func(files ...string) string {
		hash := sha256.New()
		for pair := range slices.Chunk(files, 2) {
			fmt.Fprintf(hash, "%s  %s\n", sum(pair[1]), pair[0])
		}
		return "h1:" + base64.StdEncoding.EncodeToString(hash.Sum(nil))
	}
	record := fmt.Sprintf("%[1]s v1.0.0 %s\n%[1]s v1.0.0/go.mod %[3]s\n", module, hashOf(files...), hashOf("go.mod", mod))
	leaf := sha256.Sum256([]byte("\x00" + record))
	tree := "go.sum database tree\n1\n" + base64.StdEncoding.EncodeToString(leaf[:]) + "\n"
	keyHash, _ := sumdbIdentity()
	signature := base64.StdEncoding.EncodeToString(slices.Concat(keyHash, ed25519.Sign(sumdbKey, []byte(tree))))
	versions := "proxy.golang.org/" + module + "/@v/"
	n.put(versions+"list", "v1.0.0\n")
	n.put(versions+"v1.0.0.info", `{"Version":"v1.0.0"}`)
	n.put(versions+"v1.0.0.mod", mod)
	n.redirect(versions+"v1.0.0.zip", "cdn.example.com/module")
	return []string{
		n.put("cdn.example.com/module", zipped(files...)), n.put("sum.golang.org/tile/8/0/000.p/1", string(leaf[:])),
		n.put("sum.golang.org/lookup/"+module+"@v1.0.0", "0\n"+record+"\n"+tree+"\n— sum.golang.org "+signature+"\n"),
	}
}

func publishWheel(_ *testing.T, n *internet) []string {
	const name, info = "hello-1.0-py3-none-any.whl", "hello-1.0.dist-info/"
	wheel := zipped("hello.py", "", info+"METADATA", "Metadata-Version: 2.1\nName: hello\nVersion: 1.0\n",
		info+"WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n", info+"RECORD", "")
	at := n.put("files.pythonhosted.org/packages/ab/cd/"+strings.Repeat("e", 60)+"/"+name, wheel)
	n.put("pypi.org/simple/hello/", fmt.Sprintf(`{"meta":{"api-version":"1.0"},"name":"hello","files":[{"filename":%q,"url":"https://%s","hashes":{"sha256":%q}}]}`,
		name, at, sum(wheel)), "Content-Type: application/vnd.pypi.simple.v1+json")
	return []string{at}
}

func publishCrate(_ *testing.T, n *internet) []string {
	crate := gzipped("hello-1.0.0/Cargo.toml", "[package]\nname = \"hello\"\nversion = \"1.0.0\"\n", "hello-1.0.0/src/lib.rs", "")
	return []string{
		n.put("index.crates.io/config.json", `{"dl": "https://static.crates.io/crates", "api": "https://crates.io"}`),
		n.put("index.crates.io/he/ll/hello", fmt.Sprintf(`{"name":"hello","vers":"1.0.0","deps":[],"cksum":%q,"features":{},"yanked":false}`, sum(crate))),
		n.put("static.crates.io/crates/hello/1.0.0/download", crate),
	}
}

const central = "repo.maven.apache.org/maven2/test/"

func publishJar(_ *testing.T, n *internet) []string {
	const start = "<project><modelVersion>4.0.0</modelVersion>"
	const parent = "<groupId>test</groupId><artifactId>parent</artifactId><version>1</version>"
	pom := start + parent + "<packaging>pom</packaging></project>"
	n.put(central+"parent/1/parent-1.pom.sha1", fmt.Sprintf("%x", sha1.Sum([]byte(pom))))
	n.put(central+"hello/1/hello-1.pom", start+"<parent>"+parent+"</parent><artifactId>hello</artifactId></project>")
	return []string{n.put(central+"parent/1/parent-1.pom", pom)}
}

func publishConda(t *testing.T, n *internet) []string {
	const about = `"name":"hello","version":"1","build":"0","build_number":0,"depends":[],"noarch":"generic","subdir":"noarch"`
	bzip2 := exec.CommandContext(t.Context(), "bzip2")
	bzip2.Stdin = strings.NewReader(tarred("info/index.json", "{"+about+"}", "info/files", "hello.txt\n", "hello.txt", "hello"))
	archive := string(must(bzip2.Output()))
	const channel = "conda.anaconda.org/conda-forge/noarch/"
	return []string{n.put(channel+"hello-1-0.tar.bz2", archive), n.put(channel+"repodata.json", fmt.Sprintf(
		`{"info":{"subdir":"noarch"},"packages":{"hello-1-0.tar.bz2":{%s,"size":%d,"sha256":%q}}}`, about, len(archive), sum(archive)), asJSON)}
}

func publishNar(t *testing.T, n *internet) (files []string) {
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", `echo hello >hello; path=$(nix-store --store "$PWD/store" --add hello)
		nix --extra-experimental-features nix-command copy --from "$PWD/store" --to "file://$PWD/cache" "$path"`)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	binaries := os.DirFS(filepath.Join(dir, "cache"))
	for _, name := range slices.Concat(must(fs.Glob(binaries, "*info")), must(fs.Glob(binaries, "nar/*"))) {
		files = append(files, n.put("cache.nixos.org/"+name, string(must(fs.ReadFile(binaries, name)))))
	}
	return files
}

func publishModel(_ *testing.T, n *internet) []string {
	const weights = "weights"
	n.redirect("huggingface.co/team/model/resolve/main/weights.safetensors", "cdn.example.com/weights", "Cache-Control: no-store",
		"X-Repo-Commit: "+strings.Repeat("a", 40), `X-Linked-Etag: "`+sum(weights)+`"`, fmt.Sprint("X-Linked-Size: ", len(weights)))
	return []string{n.put("cdn.example.com/weights", weights)}
}

func publishImage(_ *testing.T, n *internet) []string {
	const repository, kind = "registry-1.docker.io/v2/library/app/", "application/vnd.oci.image."
	layer, config := gzipped("a", "b"), `{"architecture":"`+runtime.GOARCH+`","os":"linux","rootfs":{"type":"layers","diff_ids":["sha256:`+sum(tarred("a", "b"))+`"]}}`
	describe := func(format, content string) string {
		return fmt.Sprintf(`{"mediaType":"%s","digest":"sha256:%s","size":%d}`, kind+format, sum(content), len(content))
	}
	manifest := fmt.Sprintf(`{"schemaVersion":2,"mediaType":"%smanifest.v1+json","config":%s,"layers":[%s]}`,
		kind, describe("config.v1+json", config), describe("layer.v1.tar+gzip", layer))
	headers := []string{"Content-Type: " + kind + "manifest.v1+json", "Docker-Content-Digest: sha256:" + sum(manifest)}
	n.put("registry-1.docker.io/v2/", "{}")
	n.put(repository+"manifests/1", manifest, headers...)
	n.redirect(repository+"blobs/sha256:"+sum(layer), "cdn.example.com/layer")
	return []string{
		n.put(repository+"manifests/sha256:"+sum(manifest), manifest, headers...),
		n.put(repository+"blobs/sha256:"+sum(config), config), n.put("cdn.example.com/layer", layer),
	}
}
