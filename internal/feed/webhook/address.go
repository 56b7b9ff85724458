package webhook

import (
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/assize/assize/internal/aggregate/refusal"
)

const maxURLBytes = 2048

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	// special is IANA's special-purpose ranges, less those of IPv6 outside globalIPv6.
	special = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),         // this network
		netip.MustParsePrefix("10.0.0.0/8"),        // private
		netip.MustParsePrefix("100.64.0.0/10"),     // carriers' NAT
		netip.MustParsePrefix("127.0.0.0/8"),       // loopback
		netip.MustParsePrefix("168.63.129.16/32"),  // public in name, but Azure's own host
		netip.MustParsePrefix("169.254.0.0/16"),    // link-local
		netip.MustParsePrefix("172.16.0.0/12"),     // private
		netip.MustParsePrefix("192.0.0.0/24"),      // protocol assignments
		netip.MustParsePrefix("192.0.2.0/24"),      // documentation
		netip.MustParsePrefix("192.31.196.0/24"),   // AS112
		netip.MustParsePrefix("192.52.193.0/24"),   // multicast tunnels
		netip.MustParsePrefix("192.88.99.0/24"),    // 6to4 relays
		netip.MustParsePrefix("192.168.0.0/16"),    // private
		netip.MustParsePrefix("192.175.48.0/24"),   // AS112
		netip.MustParsePrefix("198.18.0.0/15"),     // benchmarks
		netip.MustParsePrefix("198.51.100.0/24"),   // documentation
		netip.MustParsePrefix("203.0.113.0/24"),    // documentation
		netip.MustParsePrefix("224.0.0.0/3"),       // multicast, reserved and broadcast
		netip.MustParsePrefix("2001::/23"),         // protocol assignments, with Teredo
		netip.MustParsePrefix("2001:db8::/32"),     // documentation
		netip.MustParsePrefix("2002::/16"),         // 6to4
		netip.MustParsePrefix("2620:4f:8000::/48"), // AS112
		netip.MustParsePrefix("3fff::/20"),         // documentation
	}
	// numericHost is what some resolvers read as an IPv4 address, such as 0x7f.1.
	numericHost = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)$`)
)

// permitted reports whether an address is public or in a range that the operator allows.
func permitted(address netip.Addr, allow []netip.Prefix) bool {
	address = address.WithZone("").Unmap()
	holds := func(prefix netip.Prefix) bool { return prefix.Contains(address) }
	switch {
	case slices.ContainsFunc(allow, holds):
		return true
	case !address.IsValid(), slices.ContainsFunc(special, holds):
		return false
	case address.Is4():
		return true
	}
	bytes := address.As16()
	embedded := netip.AddrFrom4([4]byte(bytes[12:]))
	if nat64.Contains(address) {
		return permitted(embedded, nil)
	}
	isatap := bytes[8]&^3 == 0 && [3]byte(bytes[9:12]) == [3]byte{0, 0x5e, 0xfe}
	return globalIPv6.Contains(address) && (!isatap || permitted(embedded, nil))
}

// checkURL refuses what can be judged without resolving a name. It quotes only
// the host, since the rest may hold a secret.
func checkURL(text string, allow []netip.Prefix) error {
	if len(text) > maxURLBytes {
		return refusal.InvalidRequest.New("url has %d bytes, and the limit is %d", len(text), maxURLBytes)
	}
	parsed, err := url.Parse(text)
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Hostname() == "" || strings.Contains(text, " ") {
		return refusal.InvalidRequest.New("url must be an http or https URL with no spaces, such as https://example.org/hooks/assize")
	}
	if port, err := strconv.ParseUint(parsed.Port(), 10, 16); parsed.Port() != "" && (err != nil || port == 0) {
		return refusal.InvalidRequest.New("the url's port must be from 1 to 65535")
	}
	host := strings.TrimSuffix(strings.ToLower(parsed.Hostname()), ".")
	address, err := netip.ParseAddr(host)
	switch {
	case err == nil:
	case strings.HasSuffix("."+host, ".localhost"):
		if address = netip.IPv6Loopback(); !permitted(address, allow) {
			address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		}
	case numericHost.MatchString(host):
		return refusal.InvalidRequest.New("the host %.80q is no name; write an IPv4 address as four decimal numbers", host)
	default:
		return nil
	}
	if address = address.WithZone("").Unmap(); !permitted(address, allow) {
		return refusal.InvalidRequest.New("%.80q is not a public address; the operator can allow it with `engine serve --webhook-allow %s`",
			host, netip.PrefixFrom(address, address.BitLen()))
	}
	return nil
}

// shownURL returns a URL that checkURL passed, without its credentials and query.
func shownURL(text string) string {
	parsed, err := url.Parse(text)
	if err != nil {
		return ""
	}
	return (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path, RawPath: parsed.RawPath}).String()
}
