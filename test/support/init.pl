# Pid 1 of new namespaces: init.pl COMMAND [ARG...]. Brings loopback up, and collects orphans.
use strict;
use Socket;

my ($SIOCSIFFLAGS, $IFF_UP) = (0x8914, 1);
socket(my $socket, AF_INET, SOCK_DGRAM, 0) or die "socket: $!";
ioctl($socket, $SIOCSIFFLAGS, my $request = pack("a16 s x22", "lo", $IFF_UP)) or die "loopback: $!";

my $child = fork // die "fork: $!";
exec { $ARGV[0] } @ARGV or die "exec: $!" unless $child;
1 until wait == $child;
exit($? ? 1 : 0);
