package ecosystem

// Images is the tool of container registries. Package origin reads their URLs.
const Images = "images"

var images = ecosystem{
	tool: Images,
	known: map[string][]string{
		"docker": {"https://registry-1.docker.io"},
		"ghcr":   {"https://ghcr.io"},
		"quay":   {"https://quay.io"},
		"k8s":    {"https://registry.k8s.io"},
	},
	headers: []string{"Docker-Distribution-Api-Version"},
}
