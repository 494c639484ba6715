// Handles messages, of which some are malformed. -DFIXED builds it without the leak.
#include <memory>
#include <string>

struct Session {
	std::string buffer = std::string(4000, ' ');
};

__attribute__((noinline)) static bool handle(int message)
{
#ifndef FIXED
	Session *session = new Session;
	if (message % 10 == 0)
		return false;
	delete session;
#else
	auto session = std::make_unique<Session>();
	if (message % 10 == 0)
		return false;
#endif
	return true;
}

int main()
{
	int handled = 0;
	for (int message = 0; message < 20000; message++)
		handled += handle(message);
	return !handled;
}
