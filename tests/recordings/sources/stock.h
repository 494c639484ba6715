#pragma once

unsigned long count_stock(unsigned long items);
