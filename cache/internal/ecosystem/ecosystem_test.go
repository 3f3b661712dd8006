package ecosystem

import (
	"strings"
	"testing"
)

func TestKindOf(t *testing.T) {
	hash := strings.Repeat("a", 60)
	for want, addresses := range map[Kind]string{
		Fixed: "r/@s/a/-/@s/a-1.tgz r/m/@v/v1.2.3-rc.1.zip r/m/@v/v1.2.3.info r/tile/8/0/x001/002.p/3 r/crates/a/1.0.0/download " +
			"r/packages/ab/cd/" + hash + "/a.whl repo1.maven.org/maven2/a/1/a-1.jar r/a/resolve/" + hash[:40] + "/b r/nar/" + hash[:52] + ".nar.xz",
		File:    "r/a.deb r/a.rpm r/a.whl r/a.conda r/a/1/a-1.jar r/a/resolve/main/b r/a/-/a-1.tgz?v=2 r/a.tgz",
		Index:   "r/InRelease r/Packages.gz r/a.jar.sha1 r/m/@v/list r/m/@v/v1.2.3-branch.info r/m/@v/main.info r/repodata.json.zst r/simple/a/",
		Unknown: "r r/ r/latest r/?a.deb r/a/resolve/main/index.html",
	} {
		for _, address := range strings.Fields(addresses) {
			if got := KindOf("https://" + address); got != want {
				t.Errorf("%s is of kind %d, want %d", address, got, want)
			}
		}
	}
}
