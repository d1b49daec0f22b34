# misbehave.pl HOW AMOUNT [FILE]. Each is bounded by its amount, and ends by itself.
use strict;
use POSIX qw(setsid);

my ($how, $amount, $file) = @ARGV;
my $MEBIBYTE = "x" x 2**20;
my @held;
sub fill { push @held, "$MEBIBYTE$_" for 1 .. $amount }
sub pour { my $to = shift; syswrite $to, $MEBIBYTE for 1 .. $amount }
sub done { open my $note, ">", $file or die; print $note $$; close $note }

my %ways = (
  spike => sub { fill(); done() if $file },
  shm => sub { open my $to, ">", $file or die; pour($to) },
  memfd => sub { my $name = "m"; open our $to, ">&=", syscall(319, $name, 0) or die; pour($to) },
  # Each process forks for ever, and so takes every place that a kill frees.
  endless => sub { my $end = time + $amount; fork or select undef, undef, undef, 0.05 while time < $end; exit },
  # Each process forks as often as it can, up to 2 ** AMOUNT in all.
  bomb => sub { defined fork or select undef, undef, undef, 0.5 for 1 .. $amount },
  # It goes where a snap or Chrome would: into a cgroup beside its session's.
  leave => sub { open my $to, ">", $file or die; print $to $$; close $to or die; fill() },
  read => sub { open my $from, "<", "/var/large" or die; sysread $from, my $bytes, 2**20 for 1 .. $amount; done() },
  # Once it has been sent SIGUSR1, it fills memory.
  daemon => sub { fork and exit; setsid(); $SIG{USR1} = sub { fill(); $file .= ".full"; done() }; done(); sleep 300 },
);
$ways{$how}->();
sleep 300;
