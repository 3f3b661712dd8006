package dashboard

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

const token = "0123456789abcdef0123456789abcdef"

func serve(t *testing.T, source Source) *httptest.Server {
	server := httptest.NewServer(Handler(source, token))
	t.Cleanup(server.Close)
	return server
}

// tab is a page in a headless Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func browse(t *testing.T, url string) tab {
	t.Helper()
	binary, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not installed")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(binary), chromedp.DisableGPU,
		chromedp.WSURLReadTimeout(time.Minute), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("ignore-certificate-errors", true), // a test's own server signs for itself
		// The page must work with no name resolved, as it would offline.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	p := tab{t, ctx}
	p.do(chromedp.EmulateViewport(1360, 900), chromedp.Navigate(url))
	p.eval(`window.thrown = []; for (const kind of ["error", "unhandledrejection", "securitypolicyviolation"])
		addEventListener(kind, (e) => thrown.push(e.message ?? e.reason?.stack ?? e.blockedURI))`)
	return p
}

func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	if err := chromedp.Do(p.ctx, steps...); err != nil {
		p.t.Fatal(err)
	}
}

// eval returns a script's value as text. In it, all(selector) lists elements,
// and text(selector) is what one shows.
func (p tab) eval(script string) string {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[any](`{
		const all = (s) => [...document.querySelectorAll(s)];
		const text = (s) => all(s).filter((e) => e.checkVisibility()).map((e) => e.textContent).join(" ");
		`+script+`; } `+"\n", chromedp.EvalAwaitPromise))
	if err != nil {
		p.t.Fatalf("%s: %v", script, err)
	}
	return fmt.Sprint(value)
}

// await waits until a condition holds, and fails if the page has thrown an error.
func (p tab) await(condition string, args ...any) {
	p.t.Helper()
	condition = fmt.Sprintf(condition, args...)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if thrown := p.eval(`(window.thrown ?? []).join()`); thrown != "" {
			p.t.Fatalf("the page threw: %s", thrown)
		}
		if p.eval(condition) == "true" {
			return
		}
		if time.Now().After(deadline) {
			p.t.Fatalf("never true: %s\nthe page shows:\n%.3000s", condition, p.eval("document.body.innerText"))
		}
	}
}

func (p tab) enter(field, text string) {
	p.t.Helper()
	p.eval(fmt.Sprintf(`all(%q)[0].value = %q; all(%[1]q)[0].focus(); true`, field, text))
	p.do(chromedp.KeyEvent("\r"))
}

func (p tab) scheme(name string) {
	p.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: name}}
	if _, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		p.t.Fatal(err)
	}
}

// shoot saves the page, light and dark, in the folder that SCREENSHOTS names.
func (p tab) shoot(name string) {
	p.t.Helper()
	dir := os.Getenv("SCREENSHOTS")
	if dir == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		p.scheme(scheme)
		image, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name+"-"+scheme+".png"), image, 0o644)
		}
		if err != nil {
			p.t.Fatal(err)
		}
	}
}
