package webhook

import (
	"net/netip"
	"strings"
	"testing"
)

func TestOnlyPublicOrAllowedAddressesArePermitted(t *testing.T) {
	allow := []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("fd00:1::/32")}
	for _, c := range []struct {
		addresses         string
		byDefault, ifTold bool
	}{
		{`1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255
			::ffff:1.1.1.1 64:ff9b::1.1.1.1 2606:4700::1111 2001:200::1 2606:4700::5efe:1.1.1.1`, true, true},
		{`10.1.0.0 10.1.255.255 ::ffff:10.1.2.3 fd00:1::9`, false, true},
		{`0.0.0.0 0.1.2.3 10.0.255.255 10.2.0.0 100.64.0.0 100.127.255.255 127.0.0.1 127.255.255.254 169.254.0.1 172.16.0.0
			172.31.255.255 192.0.0.8 192.0.2.1 192.88.99.1 192.168.1.1 198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255
			:: ::1 ::1%lo fe80::1 fe80::1%eth0 fec0::1 fc00::1 fd00:2::1 ff02::1 100::1 5f00::1 2001:db8::1 2001:db8::1%eth0 3fff::1
			::ffff:127.0.0.1 ::ffff:169.254.0.1 ::127.0.0.1 ::ffff:0:127.0.0.1 64:ff9b::127.0.0.1 64:ff9b::10.1.2.3 64:ff9b:1::1
			2002:7f00:1:: 2001:0:101:101::80ff:fffe 2606:4700::5efe:10.0.0.1 2606:4700::200:5efe:127.0.0.1`, false, false},
	} {
		for text := range strings.FieldsSeq(c.addresses) {
			address := netip.MustParseAddr(text)
			if byDefault, ifTold := permitted(address, nil), permitted(address, allow); byDefault != c.byDefault || ifTold != c.ifTold {
				t.Errorf("%s: permitted is %v by default, and %v with %v", text, byDefault, ifTold, allow)
			}
		}
	}
}

func TestAURLIsJudgedWithoutQuotingItsSecrets(t *testing.T) {
	for text, want := range map[string]string{
		"https://ana:hush@example.org:8443/a?hush": "",
		"HTTP://1.1.1.1":                    "",
		"https://9lives.example":            "",
		"":                                  "http or https",
		"example.org/hush":                  "http or https",
		"ftp://example.org":                 "http or https",
		"https://ana:hush@":                 "http or https",
		"https://example.org/%zz?hush":      "http or https",
		"https://example.org/?a hush":       "no spaces",
		"https://example.org:65536":         "port",
		"http://ana:hush@127.0.0.1:9/?hush": "--webhook-allow 127.0.0.1/32",
		"http://App.LocalHost./":            "--webhook-allow 127.0.0.1/32",
		"http://[::ffff:10.0.0.1]/":         "--webhook-allow 10.0.0.1/32",
		"http://[fe80::1%25eth0]/":          "--webhook-allow fe80::1/128",
		"http://2130706433/":                "four decimal",
		"http://0x7f.0x1/":                  "four decimal",
		"http://0177.0.0.1/":                "four decimal",
		"https://a.example/" + strings.Repeat("a", maxURLBytes): "limit",
	} {
		err := checkURL(text, nil)
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush")) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}
